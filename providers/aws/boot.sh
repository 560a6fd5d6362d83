#!/bin/bash
# This script runs one container, reports how it ended, and turns the machine off,
# which terminates it. It is sent as user data, so it must stay under 16 KiB.
#
# Nebula sets these variables on the line after the shebang:
#   region    the AWS region
#   folder    the claim's path in Parameter Store
#   parts     how many parameters hold the packed workload
#   lifetime  how many seconds the machine may run, or 0 for no limit
set -uo pipefail
# However the script ends, the machine turns off.
trap 'shutdown -P now || poweroff -f' EXIT
# If the script hangs, the machine still turns off a few minutes after its lifetime.
((lifetime == 0)) || shutdown -P "+$((lifetime / 60 + 3))"
# User data runs only once, so a rebooted machine would idle for ever. This turns it off instead.
install -D /dev/stdin /var/lib/cloud/scripts/per-boot/nebula <<<$'#!/bin/sh\nshutdown -P now'

# retry runs a command until it succeeds, at most seven times over a minute.
retry() {
	local pause
	for pause in 1 2 4 8 15 30; do
		"$@" && return
		sleep "$pause"
	done
	"$@"
}
ssm() { aws --region "$region" --cli-connect-timeout 10 --output text ssm "$@"; }
# report stores the stage that the script has reached, for report.go to read.
report() { retry ssm put-parameter --overwrite --type String --name "$folder/report" --value "$*" >/dev/null; }
expired() { ((lifetime > 0 && SECONDS >= lifetime)); }
# limited runs a command for at most the rest of the lifetime. To timeout, 0 means no limit.
limited() { timeout "$((lifetime == 0 ? 0 : lifetime > SECONDS ? lifetime - SECONDS : 1))" "$@"; }
# show copies its input to the serial console, with the prefix that logs.go looks for.
show() { sed -u 's/^/nebula| /' >>/dev/console; }
# fail STAGE TEXT shows the text, reports the stage and exits. Line numbers stand in for timestamps.
fail() {
	awk '{ print "-" NR, $0 }' <<<"$2" | show
	if expired; then report timeout; else report "$1"; fi
	exit
}

# The workload is a list of fields that each end with a zero byte, compressed, in base64 and split into parts.
names=()
for ((i = 0; i < parts; i++)); do names+=("$folder/$i"); done
read_workload() {
	packed=$(ssm get-parameters --with-decryption --names "${names[@]}" --query 'sort_by(Parameters, &Name)[].Value') &&
		packed=${packed//$'\t'/} && base64 -d <<<"$packed" | gzip -t
}
retry read_workload || exit
mapfile -d '' fields < <(base64 -d <<<"$packed" | gzip -d)
report booted || exit
# The parts hold Secret values, so they are deleted as soon as they have been read.
ssm delete-parameters --names "${names[@]}" >/dev/null
user=${fields[0]} password=${fields[1]} image=${fields[2]} registry=docker.io
# The image's first component names a registry if it has a dot or a colon, or is localhost.
[[ $image =~ ^([^/]*[.:][^/]*|localhost)/ ]] && registry=${BASH_REMATCH[1]}

# pull logs in with the Pod's login, or to ECR with the instance's role, and pulls the image.
pull() {
	if [[ -z $user$password && $registry =~ ^[0-9]+\.dkr\.ecr\.([a-z0-9-]+)\.amazonaws\.com$ ]]; then
		user=AWS password=$(aws --region "${BASH_REMATCH[1]}" ecr get-login-password)
	fi
	if [[ -n $user$password ]]; then
		docker login --username="$user" --password-stdin -- "$registry" <<<"$password" || return
	fi
	limited docker pull --quiet -- "$image"
}
systemctl start docker
output=$(pull 2>&1) || output=$(pull 2>&1) || fail unpulled "$output"
# Docker's 64 MB of shared memory is too little for a data loader.
output=$(docker create --name=workload --shm-size=64g --log-driver=local "${fields[@]:3}" 2>&1) || fail unstartable "$output"
# The report comes first, so that a container never runs without a record.
report started || exit
output=$(docker start workload 2>&1) || fail unstartable "$output"

docker logs --follow --timestamps workload 2>&1 | show &
follower=$!
# The code stays empty if the lifetime runs out, or if the wait fails while the container still runs.
code=$(limited docker wait workload) || expired || code=$(docker inspect --format '{{if not .State.Running}}{{.State.ExitCode}}{{end}}' workload)
# An exit code that the machine's shutdown caused is not the container's result.
[[ $(systemctl is-system-running) != stopping ]] || exit

# The console is slow and the last lines matter most, so the script skips ahead to them.
kill "$follower" 2>/dev/null && echo >>/dev/console
docker logs --tail 200 --timestamps workload 2>&1 | tail -c 32768 | show
if [[ -n $code ]]; then
	# Only this report holds the result, so it gets ten minutes of retries, which cost less than a second run.
	for _ in {1..10}; do report exited "$code" && break; done
elif expired; then
	report timeout
fi
