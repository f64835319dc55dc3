package replica

import "crypto/tls"

// CloseUntrusted closes each TLS connection with a peer for which verify gives an
// error. dialled is the peer's address, or empty if the peer made the connection.
func (n *Node) CloseUntrusted(verify func(conn *tls.Conn, dialled string) error) {
	for _, l := range n.net.lastingConns() {
		secure, ok := l.Conn.(*tls.Conn)
		if !ok {
			continue
		}
		if err := verify(secure, l.dialled); err != nil {
			n.net.opts.Logger.WithError(err).WithField("address", l.RemoteAddr().String()).
				Warn("closing the connection with a node that is no longer trusted")
			_ = l.Close()
		}
	}
}

func (nw *network) lastingConns() (conns []*peerConn) {
	nw.mu.Lock()
	defer nw.mu.Unlock()
	for l := range nw.conns {
		if l.keptOpen {
			conns = append(conns, l)
		}
	}
	return conns
}
