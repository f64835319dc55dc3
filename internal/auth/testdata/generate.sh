#!/bin/sh
# Makes the test stores with the tools that operators use: keytool and openssl.
# The keys guard nothing. Run it in this folder.
set -eu
rm -f ./*.jks ./*.p12 ./*.pem ./*.jceks
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
life="-startdate 2020/01/01 -validity 36500"
kt() { keytool -J-XX:TieredStopAtLevel=1 -noprompt -storepass storepass "$@"; }

# Self-signed, with no alternative names, as Classic's manual has it.
kt -genkeypair $life -keystore broker.jks -storetype JKS -keypass keypass -alias broker -keyalg RSA -dname CN=localhost
kt -exportcert -rfc -keystore broker.jks -alias broker -file broker.pem

# A client under an authority. Its store also trusts the broker.
kt -genkeypair $life -keystore "$work/ca.p12" -alias ca -keyalg EC -dname CN=Authority -ext bc:c
kt -exportcert -rfc -keystore "$work/ca.p12" -alias ca -file ca.pem
kt -genkeypair $life -keystore client.p12 -alias ann -keyalg EC -dname 'EMAILADDRESS=ann@example.com, CN=ann, O="Example, Inc.", C=DE'
kt -certreq -keystore client.p12 -alias ann -file "$work/request"
kt -gencert $life -rfc -keystore "$work/ca.p12" -alias ca -infile "$work/request" -outfile "$work/signed"
cat "$work/signed" ca.pem | kt -importcert -keystore client.p12 -alias ann
kt -importcert -keystore client.p12 -alias broker -file broker.pem
kt -importcert -keystore trust.jks -storetype JKS -alias ca -file ca.pem
kt -importcert -keystore trust.p12 -alias broker -file broker.pem
kt -importcert -keystore trust.jceks -storetype JCEKS -alias ca -file ca.pem

# The same client as PEM, and a version 1 list that revokes it.
cat "$work/signed" ca.pem > client.pem
openssl pkcs12 -in client.p12 -passin pass:storepass -nocerts -nodes -out client-key.pem
openssl pkcs12 -in "$work/ca.p12" -passin pass:storepass -nocerts -nodes -out "$work/ca.key"
printf '[ca]\ndefault_ca=d\n[d]\ndatabase=%s/index\ndefault_md=sha256\n' "$work" > "$work/ca.cnf"
touch "$work/index"
ca() { openssl ca -config "$work/ca.cnf" -cert ca.pem -keyfile "$work/ca.key" "$@"; }
ca -revoke "$work/signed"
ca -gencrl -crldays 36500 -out revoked.pem
