# This script fetches the agent and runs it. RunPod starts the container again whenever it ends,
# so each step goes by what the volume has, and each deadline is a time and not a wait.
# A pod with a network volume has no volume for this script, so its restart may wipe these files. A later
# boot then still cannot run the Pod again, because the manager sends a Pod to only one boot.
# Arguments: Unix time at which to give up the download, the agent's URL, its SHA-256, the network volume's path or "none", command.
nebula_deadline=$1 nebula_url=$2 nebula_sum=$3 nebula_mount=$4
shift 4
unset RUNPOD_POD_USER
nebula_file=/.nebula/agent
nebula_state=/.nebula/volume/state
# The agent writes this file before it starts the Pod.
nebula_notice=/.nebula/volume/notice

# The checksum proves the file, so no downloader checks a certificate. Many images have none to check it by.
nebula_download() {
	case $1 in
	curl) set -- curl -fsSLk -o "$nebula_file" "$nebula_url" ;;
	wget) set -- wget -q --no-check-certificate -O "$nebula_file" "$nebula_url" ;;
	python3) set -- python3 -c 'import ssl, sys, urllib.request as u
open(sys.argv[1], "wb").write(u.urlopen(sys.argv[2], context=ssl._create_unverified_context()).read())' "$nebula_file" "$nebula_url" ;;
	*) set -- "$1" -o Acquire::https::Verify-Peer=false -o APT::Sandbox::User=root download-file "$nebula_url" "$nebula_file" ;;
	esac
	timeout 120 "$@"
}

# nebula_fetch sets nebula_fault if it fails. CUDA's own images have no downloader but that of apt.
nebula_fetch() {
	nebula_fault=unprivileged
	mkdir -p "${nebula_state%/*}" && touch "$nebula_file" "$nebula_state" || return
	nebula_fault=toolless
	command -v sha256sum && command -v timeout || return
	for nebula_pause in 0 2 8; do
		for nebula_tool in curl wget python3 /usr/lib/apt/apt-helper; do
			command -v "$nebula_tool" || continue
			sleep "$nebula_pause"
			rm -f "$nebula_file"
			nebula_fault=unfetched
			[ "$(date +%s)" -lt "$nebula_deadline" ] || return
			nebula_download "$nebula_tool" || continue
			nebula_fault=corrupt
			case $(sha256sum <"$nebula_file") in "$nebula_sum "*) chmod 755 "$nebula_file" && return ;; esac
		done
	done
	return 1
}

# nebula_mount_id prints the kernel's id for the mount that has a folder. It needs no program, and follows links.
nebula_mount_id() {
	while read -r nebula_key nebula_value; do
		[ "$nebula_key" != mnt_id: ] || echo "$nebula_value"
	done 3<"$1/." </proc/self/fdinfo/3
}

nebula_mounted() {
	nebula_inner=$(nebula_mount_id "$nebula_mount")
	[ -n "$nebula_inner" ] && [ "$nebula_inner" != "$(nebula_mount_id "$nebula_mount/..")" ]
}

if [ -s "$nebula_state" ]; then
	read -r nebula_result <"$nebula_state"
elif [ -e "$nebula_notice" ]; then
	# An earlier boot has had the Pod, so no other may.
	nebula_end restarted
elif ! nebula_placed; then
	nebula_end misplaced 2>/dev/null
elif [ "$nebula_mount" != none ] && [ "$(date +%s)" -ge "$nebula_deadline" ]; then
	# This is most likely a restart, which must not pass for a failed download.
	nebula_end late 2>/dev/null
elif ! nebula_fetch >/dev/null 2>&1; then
	nebula_end "$nebula_fault" 2>/dev/null
elif [ "$nebula_mount" != none ] && ! nebula_mounted 2>/dev/null; then
	nebula_end unmounted
else
	nebula_say started
	# One stream keeps the notices in order with the result.
	nebula_run "$@" --notice-file "$nebula_notice" 2>&1
fi

# An earlier boot may have left a Pod's result in the log, which more lines would push out of the tail, and a stop may lose.
# No file says since when it has waited. So the pod stops in the last 5 minutes of any half hour, counted from the deadline.
if [ "$nebula_mount" != none ] && [ ! -e "$nebula_notice" ]; then
	nebula_say "$nebula_result"
	while :; do
		[ $((($(date +%s) - nebula_deadline % 1800) % 1800)) -lt 1500 ] || nebula_stop
		sleep 30
	done
fi

# The result is repeated, so that it stays within the log's tail. If nobody collects it, the pod stops itself:
# after half an hour if it has run a Pod, as a stopped pod may lose its log, and otherwise after a minute.
nebula_wait=60
[ ! -e "$nebula_notice" ] || nebula_wait=1800
while :; do
	[ ! -e "$nebula_notice" ] || { echo && cat "$nebula_notice"; }
	nebula_say "$nebula_result"
	sleep 30
	[ "$(date +%s)" -lt $((${nebula_result##* } + nebula_wait)) ] || nebula_stop
done
