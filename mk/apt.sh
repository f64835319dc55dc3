# What the scripts that install tools share. They source it.

as_root() {
	if [ "$(id -u)" -eq 0 ]; then "$@"; else sudo "$@"; fi
}

# Waits until no other of these scripts uses apt, and keeps them waiting until this shell ends.
# make runs them side by side, and an apt-get that finds another's lock fails.
lock_apt() {
	exec 9</var/lib/apt
	flock 9
}
