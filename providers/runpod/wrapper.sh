# This script runs a command once, however often RunPod starts the container, and prints how it ended.
# Arguments: Unix time from which a start is late, working directory, command.
nebula_late=$1 nebula_dir=$2
shift 2
nebula_state=/nebula/state

# The state says "restarted" until the result replaces that.
nebula_result=restarted
if [ -e "$nebula_state" ]; then
	read -r nebula_result <"$nebula_state" || nebula_result=restarted
elif ! nebula_placed; then
	# Any other line would be taken for the command's.
	nebula_end misplaced 2>/dev/null
elif ! echo restarted >"$nebula_state"; then
	nebula_end unguarded
elif ! { mkdir -p -- "$nebula_dir" && cd -- "$nebula_dir" && command -v -- "$1" >/dev/null; }; then
	nebula_end unstartable
else
	sync "$nebula_state" 2>/dev/null
	nebula_say started
	# After a long pull, a deletion may be on its way from a manager that takes the command for not run.
	[ "$(date +%s)" -lt "$nebula_late" ] || sleep 15
	nebula_run "$@"
fi

# The result is repeated, so that it stays within the log's tail.
nebula_rounds=0
while nebula_say "$nebula_result" && sleep 30; do
	# After half an hour Nebula must be down, so the pod stops itself.
	[ $((nebula_rounds += 1)) -lt 60 ] || nebula_stop
done
