#!/bin/sh
# Installs stomp.py and @stomp/stompjs in .tools/stomp, and first Python and Node.js if they are missing.
set -eu
. "$(dirname "$0")/../../mk/apt.sh"

python_packages="stomp.py==9.0.0 docopt-ng==0.9.0 websocket-client==1.9.2"
node_packages="@stomp/stompjs@7.5.0 ws@8.23.0"
home=$(cd "$(dirname "$0")/../.." && pwd)/.tools/stomp

runtimes() {
	python3 -m pip --version >/dev/null 2>&1 && command -v npm >/dev/null
}

[ "$(cat "$home/versions" 2>/dev/null)" = "$python_packages $node_packages" ] && exit 0

echo "Installing the STOMP clients in $home." >&2
if ! runtimes && command -v apt-get >/dev/null; then
	(
		lock_apt
		as_root apt-get update
		as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends python3-pip nodejs npm
	)
fi
runtimes || {
	echo "Put Python (3.10 or later, with pip) and Node.js (with npm) on the PATH, then run this again." >&2
	exit 1
}

rm -rf "$home"
mkdir -p "$home"
# shellcheck disable=SC2086 # each holds several words
{
	PIP_ROOT_USER_ACTION=ignore python3 -m pip install --quiet --disable-pip-version-check --target "$home/python" $python_packages
	npm install --loglevel=error --no-audit --no-fund --no-package-lock --ignore-scripts --prefix "$home" $node_packages
}
echo "$python_packages $node_packages" >"$home/versions"
