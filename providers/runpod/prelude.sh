# This comes before wrapper.sh or bootstrap.sh. Its variables have a prefix, so that they do not overwrite the Pod's.
# That script sets nebula_state to a file that outlasts a restart of the container.
# Arguments: marker, lifetime in seconds or 0, data centres or "any".
nebula_mark=$1 nebula_lifetime=$2 nebula_centers=$3
shift 3

nebula_say() { echo "$nebula_mark $1"; }

nebula_end() {
	nebula_result="$1 $(date +%s)"
	echo "$nebula_result" >"$nebula_state"
}

nebula_placed() {
	# RunPod treats the data centres as a preference, so the pod may be elsewhere.
	case ",$nebula_centers," in ,any, | *",${RUNPOD_DC_ID:-$nebula_centers},"*) ;; *) return 1 ;; esac
}

# nebula_run runs a command for at most the lifetime, and stores how it ended.
nebula_run() {
	(exec "$@") &
	nebula_child=$!
	# An exit code that the pod's stop caused is not the command's result.
	trap 'kill "$nebula_child"; wait "$nebula_child"; exit 143' TERM INT
	if [ "$nebula_lifetime" -gt 0 ]; then
		# The .late file shows that this timer killed the command.
		(sleep "$nebula_lifetime" && : >"$nebula_state.late" && kill -9 "$nebula_child") >/dev/null 2>&1 &
		nebula_timer=$!
	fi
	wait "$nebula_child" 2>/dev/null
	nebula_code=$?
	trap - TERM INT
	[ -z "${nebula_timer-}" ] || kill "$nebula_timer" 2>/dev/null
	if [ -e "$nebula_state.late" ]; then nebula_end timeout; else nebula_end "exit=$nebula_code"; fi
}

# nebula_stop ends the billing. An old runpodctl knows only the second form.
nebula_stop() {
	runpodctl pod stop "$RUNPOD_POD_ID" >/dev/null 2>&1
	runpodctl stop pod "$RUNPOD_POD_ID" >/dev/null 2>&1
}
