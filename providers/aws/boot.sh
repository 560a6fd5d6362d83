#!/bin/bash
# This script runs one container, reports how it ended, and turns the machine off,
# which terminates it. It is sent as user data, so it must stay under 16 KiB.
#
# Nebula sets these variables on the line after the shebang:
#   region       the AWS region
#   folder       the claim's path in Parameter Store
#   pod          the UID of the claim's Pod, which describes each report
#   generation   that of the manager's key, or nothing if there is no agent
#   parts        how many parameters hold the packed workload
#   lifetime     how many seconds the machine may run, or 0 for no limit
#   spot         true if EC2 may take the machine back
#   mount_count  how many mounts the workload has; with any, the functions of volumes.sh follow that line
set -uo pipefail
# However the script ends, the machine turns off.
trap 'shutdown -P now || poweroff -f' EXIT
# If the script hangs, the machine still turns off a few minutes after its lifetime.
((lifetime == 0)) || shutdown -P "+$((lifetime / 60 + 3))"
# User data runs only once, so a rebooted machine would idle for ever. This turns it off instead.
install -D /dev/stdin /var/lib/cloud/scripts/per-boot/nebula <<<$'#!/bin/sh\nshutdown -P now'

# retry SECONDS COMMAND runs a command until it succeeds or the time is up. All machines of a region share one
# rate limit, so each pause is random, under a ceiling that doubles from one second to thirty.
retry() {
	local deadline=$((SECONDS + $1)) ceiling=1000
	shift
	until "$@"; do
		((SECONDS < deadline)) || return
		sleep "$((RANDOM % ceiling))e-3"
		ceiling=$((ceiling < 15000 ? ceiling * 2 : 30000))
	done
}
ssm() { AWS_MAX_ATTEMPTS=1 aws --region "$region" --cli-connect-timeout 10 --output text ssm "$@"; }
put_report() { ssm put-parameter --type String --name "$folder/report" --description "$pod" "$@" >/dev/null; }
# report stores the stage that the script has reached, the agent's latest notice and the key's generation, for report.go to read.
notice=
report() { put_report --overwrite --value "$*$notice${generation:+$'\n'key $generation}"; }
expired() { ((lifetime > 0 && SECONDS >= lifetime)); }
# limited runs a command for at most the rest of the lifetime. To timeout, 0 means no limit.
limited() { timeout "$((lifetime == 0 ? 0 : lifetime > SECONDS ? lifetime - SECONDS : 1))" "$@"; }
# show copies its input to the serial console, with the prefix that logs.go looks for.
add_prefix='s/^/nebula| /'
show() { sed -u "$add_prefix" >>/dev/console; }
# mark tells logs.go where the output begins, and where it may skip some lines.
mark() { printf '\nnebula: %s\n' "$1" >>/dev/console; }
# fail TEXT REPORT shows the text, stores the report and exits. Line numbers stand in for timestamps.
fail() {
	awk '{ print "-" NR, $0 }' <<<"$1" | show
	retry 300 report "$2"
	exit
}

# The workload is a list of fields that each end with a zero byte, compressed, in base64 and split into parts.
names=()
for ((i = 0; i < parts; i++)); do names+=("$folder/$i"); done
read_workload() {
	packed=$(ssm get-parameters --with-decryption --names "${names[@]}" --query 'sort_by(Parameters, &Name)[].Value') &&
		packed=${packed//$'\t'/} && base64 -d <<<"$packed" | gzip -t
}
retry 300 read_workload || exit
mapfile -d '' fields < <(base64 -d <<<"$packed" | gzip -d)
user=${fields[0]} password=${fields[1]} image=${fields[2]} agent_url=${fields[3]} agent_sum=${fields[4]} registry=docker.io
mount_fields=("${fields[@]:5:mount_count * 4}")
create_args=("${fields[@]:5 + mount_count * 4}")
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
# cause prints the last line of Docker's output, fit to be shown on the Pod: without the login, a URL's query,
# control characters, or the braces that Parameter Store refuses.
cause() {
	local text=$1 secret
	for secret in "$password" "$user"; do
		[[ -z $secret ]] || text=${text//"$secret"/[redacted]}
	done
	text=$(tail -n 1 <<<"$text" | LC_ALL=C sed 's/?[^ "]*//g; s/[^ -z]/?/g')
	echo "${text:0:500}"
}
# report_start stores "started" only if there is no report yet. Nebula writes one for a machine
# that is shutting down before it runs the Pod elsewhere, so only one of the two happens.
report_start() {
	put_report --value started && return
	case $(ssm get-parameters --names "$folder/report" --query 'Parameters[].Value') in
	'') return 1 ;;
	started) ;;                 # The reply to an earlier try was lost.
	launched) report started ;; # An older release began this launch.
	*) exit ;;
	esac
}
delete_workload() { ssm delete-parameters --names "${names[@]}" >/dev/null; }

# The agent and the image's config are mounted into the container from here.
files=/var/lib/nebula
fetch_agent() {
	curl -fsSL --max-time 120 --retry 6 --retry-connrefused --create-dirs -o "$files/agent" "$agent_url" ||
		fail "the agent could not be downloaded" unfetched
	[[ $(sha256sum <"$files/agent") == "$agent_sum "* ]] || fail "the agent has the wrong SHA-256" corrupt
	chmod 755 "$files/agent"
}

# take_notice packs a notice for the next report. It also counts the steps that are worth a report of their own: the agent's
# boot, its Pod's start and that Pod's end. A region has three writes a second, and the workload can forge any number of notices.
step=0
take_notice() {
	local summary=${1%%,\"containers\"*} reached=1
	notice=$'\n'$(gzip <<<"$1" | base64 -w 0)
	# A parameter holds 4 KB, so a very long notice loses its list of containers.
	((${#notice} < 4000)) || notice=$'\n'$(gzip <<<"$summary}" | base64 -w 0)
	((${#notice} < 4000)) || notice=

	[[ $summary != *'"started":true'* ]] || reached=2
	[[ $summary != *'"finished":true'* ]] || reached=3
	((reached < step)) || step=$reached
}

has_spot_notice() {
	local service=http://169.254.169.254 token
	[[ $spot == true ]] || return
	token=$(curl -fs -m 2 -X PUT -H 'X-aws-ec2-metadata-token-ttl-seconds: 60' "$service/latest/api/token") || return
	curl -fs -m 2 -o /dev/null -H "X-aws-ec2-metadata-token: $token" "$service/latest/meta-data/spot/instance-action"
}

# EC2 waives the first hour of an instance that it interrupts, and bills one that ends itself.
await_interruption() { ((SECONDS > 3400)) || sleep 180; }

# notices prints the agent's, or nothing if there is no agent. It ends with the container, or with the lifetime.
notices() {
	if [[ -z $agent_url ]]; then
		limited docker wait workload >/dev/null
		return
	fi
	while :; do
		limited docker logs --follow workload 2>&1 >/dev/null | grep --line-buffered -a '^nebula-agent: '
		[[ $(docker inspect --format '{{.State.Running}}' workload) == true ]] && ! expired || return
		sleep 1
	done
}

# tend reads notices until they end. Every two seconds it also passes a Spot notice on, and tries any report that is due.
stage=running
tend() {
	local line= piece status reported="$stage $step"
	while :; do
		IFS= read -r -t 2 piece
		status=$?
		# A timeout may come in the middle of a line.
		line+=$piece
		if ((status == 0)); then
			take_notice "$line"
			line=
		elif ((status <= 128)); then
			return
		fi

		if [[ $stage == running ]] && has_spot_notice && docker kill --signal=TERM workload >/dev/null; then
			stage=warned
		fi
		if [[ $reported != "$stage $step" ]] && report "$stage" "$started_at"; then
			reported="$stage $step"
		fi
	done
}

mark begin
mounts=()
((mount_count == 0)) || prepare_volumes
[[ -z $agent_url ]] || fetch_agent
systemctl start docker
if ! output=$(pull 2>&1) && ! output=$(pull 2>&1); then
	expired && output="the instance's lifetime ran out first"
	fail "$output" "unpulled $(cause "$output")"
fi
if [[ -n $agent_url ]]; then
	docker image inspect --format '{{json .Config}}' -- "$image" >"$files/image.json"
	mounts+=("--volume=$files/agent:/.nebula/agent:ro" "--volume=$files/image.json:/.nebula/image.json:ro")
fi
output=$(docker create --name=workload --log-driver=local "${mounts[@]}" "${create_args[@]}" 2>&1) || fail "$output" unstartable
# A Pod that has not started can still run elsewhere.
if has_spot_notice; then
	await_interruption
	exit
fi
# The report comes first, so that a container never runs without a record.
retry 900 report_start || exit
# The parts hold Secret values. They stay until now as the proof that a missing report was never written.
delete_workload || { retry 900 delete_workload & }
output=$(docker start workload 2>&1) || fail "$output" unstartable
started_at=$(date +%s)

# With show, the kill below would end only a subshell, and sed would write on among the last lines.
docker logs --follow --timestamps workload 2>&1 | sed -u "$add_prefix" >>/dev/console &
follower=$!
# Without this report, Nebula takes the container for running a minute after "started". An agent's first notice brings one.
[[ -n $agent_url ]] || retry 30 report running "$started_at"
tend < <(notices)
# The code stays empty if the lifetime runs out, or if the wait fails while the container still runs.
code=$(limited docker wait workload) || expired ||
	code=$(docker inspect --format '{{if not .State.Running}}{{.State.ExitCode}}{{end}}' workload)
((mount_count == 0)) || release_volumes
# An exit code that the machine's shutdown caused is not the container's result.
[[ $(systemctl is-system-running) != stopping ]] || exit

# The console is slow and the last lines matter most, so the script skips ahead to them.
kill "$follower" 2>/dev/null && echo >>/dev/console
last=$(docker logs --tail 200 --timestamps workload 2>&1 | tail -c 32768)
if (($(wc -l <<<"$last") >= 200 || $(wc -c <<<"$last") >= 32768)); then
	mark skip
	# The first line may be only the end of one.
	last=$(sed 1d <<<"$last")
fi
show <<<"$last"
if [[ -n $code && $stage == warned ]]; then
	retry 120 report interrupted "$code" "$started_at"
	await_interruption
elif [[ -n $code ]]; then
	# Only this report holds the result, so it gets twenty minutes of retries, which cost less than a second run.
	retry 1200 report exited "$code" "$started_at"
elif expired; then
	retry 120 report timeout
fi
