package metrics

import "github.com/amqd/amqd/internal/admin/service"

// certificates has one series for a subject. Of two that are presented, the first to expire
// fails handshakes. Of two that are trusted, the later one has replaced the other.
func (e exposition) certificates(all []service.Certificate) {
	expiry := map[string]float64{}
	for _, c := range all {
		series, at := labels("use", c.Use, "name", c.Name, "store", c.Store, "subject", c.Subject), float64(c.Expires.Unix())
		other, repeated := expiry[series]
		switch {
		case !repeated:
			expiry[series] = at
		case c.Store == "trust_store":
			expiry[series] = max(at, other)
		default:
			expiry[series] = min(at, other)
		}
	}
	e.series("amqd_certificate_expiry_timestamp_seconds", gauge, "When a certificate that the node presents or trusts expires", expiry)
}
