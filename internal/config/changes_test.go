package config

import "testing"

func TestWhichChangesNeedARestart(t *testing.T) {
	const keys = "tls: {key_store: a}\n"
	before := loadText(t, keys+"listeners: [{address: 'localhost:1', tls: true}, {address: 'localhost:2'}]")
	after := loadText(t, `
name: west
mirror: true
destinations: [{queue: a}]
tls: {key_store: b, trust_store: c}
security: {users: [{name: ann, password: x}]}
http: {users: [{name: bob, password: y}], allowed_hosts: mq.example.com, allow_remote_without_login: true, pprof: true}
listeners: [{address: 'localhost:1', tls: {client_auth: need}}, {address: 'localhost:3', tls: true}]`)
	equal(t, "same", NeedRestart(before, before), nil)
	equal(t, "changed", NeedRestart(before, after), []string{"destinations", "listeners[1].address", "listeners[1].tls", "mirror", "name"})
}
