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
	before, after = WithDefaults(before), WithDefaults(after)
	merged := Reloaded(before, after)
	equal(t, "same", Changes(before, before), nil)
	equal(t, "need a restart", Changes(merged, after), []string{"name"})
	equal(t, "changed", Changes(before, merged), []string{
		"destinations", "http.allow_remote_without_login", "http.allowed_hosts", "http.pprof", "http.users", "listeners[0].tls.client_auth",
		"listeners[1].address", "listeners[1].tls", "mirror", "security.users", "tls.key_store", "tls.trust_store",
	})
}
