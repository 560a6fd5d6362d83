# These functions come before boot.sh in the user data of a machine that has volumes. Each mount has four fields in
# the array mount_fields: its volume's id, "true" if that may be formatted, its subPath, and Docker's options for it.

# refuse ends the subshell of mount_volumes with a reason.
refuse() {
	echo "$id $*"
	exit 1
}

# On Nitro, a disk's serial number is its volume's id without the dash.
device_of() { lsblk --nodeps --noheadings --paths --output NAME,SERIAL | awk -v serial="${1/-/}" '$2 == serial { print $1; exit }'; }

# await_device sets device. All volumes share ten minutes, as the manager attaches them together.
waited=0
await_device() {
	local pause
	until device=$(device_of "$id") && [[ -e $device ]]; do
		((waited < 600)) && ! expired || refuse "did not appear as an NVMe disk within $waited s"
		pause=$((waited < 30 ? 1 : 10))
		sleep "$pause"
		waited=$((waited + pause))
	done
}

# blkid also exits with 2, and says nothing, if it cannot read the device. So both ends, where it looks, must be readable too.
is_empty() {
	local said
	head -c 8M "$device" >/dev/null && tail -c 8M "$device" >/dev/null || return
	said=$(blkid -p "$device" 2>&1)
	(($? == 2)) && [[ -z $said ]]
}

# mount_volume never checks or repairs a filesystem.
mount_volume() {
	local device found status type options=rw
	await_device
	found=$(blkid -p -o export "$device" 2>&1)
	status=$?
	if ((status == 2)) && is_empty; then
		[[ $may_format == true ]] || refuse "has no filesystem, and only a new volume that Nebula has made is formatted"
		mkfs.ext4 -q -m 0 "$device" </dev/null || refuse "could not be formatted"
		found=$(blkid -p -o export "$device" 2>&1)
		status=$?
	fi
	((status == 0)) || refuse "could not be read: blkid exited with $status${found:+: $found}"

	type=$(sed -n 's/^TYPE=//p' <<<"$found")
	! grep -q '^PTTYPE=' <<<"$found" || refuse "has a partition table, and only a filesystem on the whole volume is mounted"
	grep -qx 'USAGE=filesystem' <<<"$found" || refuse "holds $type, which is not a filesystem"
	# Volumes from one snapshot share a UUID, which XFS would refuse.
	[[ $type != xfs ]] || options+=,nouuid
	mkdir -p "$root" && mount -t "$type" -o "$options" "$device" "$root" || refuse "could not be mounted as $type"
}

# find_sub_path sets source to the subPath, and makes its missing folders. It takes one step
# at a time, so that it makes nothing behind a link that leads out of the volume.
find_sub_path() {
	local rest=$1 top next
	top=$(realpath -e "$root") || exit
	source=$top
	while [[ -n $rest ]]; do
		next=$source/${rest%%/*}
		[[ $rest == */* ]] && rest=${rest#*/} || rest=
		[[ -e $next || -L $next ]] || mkdir "$next" || refuse "cannot have the subPath $1"
		# A command substitution would drop a line break from the end of a name.
		IFS= read -r -d '' source < <(realpath -ez "$next") || refuse "has a broken link in the subPath $1"
		[[ $source/ == "$top"/* ]] || refuse "has a link in the subPath $1 that leads out of the volume"
	done
}

# mount_volumes binds each mount to a numbered path, so that Docker never has to parse or resolve a subPath.
mount_volumes() {
	local i id may_format root source bound
	mkdir -p "$files/mounts" || return
	for ((i = 0; i < ${#mount_fields[@]}; i += 4)); do
		id=${mount_fields[i]}
		may_format=${mount_fields[i + 1]}
		root=$files/volumes/$id
		[[ -e $root ]] || mount_volume
		find_sub_path "${mount_fields[i + 2]}"

		bound=$files/mounts/$i
		if [[ -d $source ]]; then mkdir "$bound"; else : >"$bound"; fi
		mount --bind "$source" "$bound" || refuse "could not be bound"
	done
}

# prepare_volumes adds Docker's options to mounts, or reports why it cannot and exits.
prepare_volumes() {
	local i output
	output=$(mount_volumes 2>&1) || fail "$output" "unmounted $(cause "${output//$'\n'/ }")"
	for ((i = 0; i < ${#mount_fields[@]}; i += 4)); do
		mounts+=("--mount=type=bind,source=$files/mounts/$i,${mount_fields[i + 3]}")
	done
}

# release_volumes syncs first, as an unmount writes nothing while a container that has outlived its lifetime still has the volume.
release_volumes() {
	local root
	for root in "$files"/volumes/*; do
		timeout 300 sync --file-system "$root"
		timeout 60 umount --all-targets "$root"
	done
}
