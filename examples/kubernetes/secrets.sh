#!/bin/sh
# Writes the group's secrets into a new directory: peers/ for TLS between the nodes, and logins/ with two passwords.
set -eu
umask 077

mkdir "${1:?name a directory to make}" "$1/peers" "$1/logins"
cd "$1"

# The nodes share one certificate and trust no other, so there is no authority's key to guard.
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 3650 -subj /CN=amqd \
	-addext subjectAltName=DNS:amqd-0.amqd,DNS:amqd-1.amqd,DNS:amqd-2.amqd \
	-addext extendedKeyUsage=serverAuth,clientAuth -keyout peers/tls.key -out peers/tls.crt
cp peers/tls.crt peers/ca.crt

for name in APP_PASSWORD AMQD_PASSWORD; do
	printf %s "$(openssl rand -hex 16)" >logins/$name
done
