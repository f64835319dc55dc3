package slow

// dupsOK keeps a topic subscriber in DUPS_OK_ACKNOWLEDGE mode from being blamed for its silence.
//
// The Java client then sends nothing until it has handled half its prefetch, or closes, however long that takes.
// The wire does not name the mode, so every subscriber that may be in it is taken to be, until it acknowledges fewer.
//
// The broker does not ask. A ConsumerControl makes the client send the acks that it has kept, but in AUTO_ACKNOWLEDGE
// mode also that of the message which its listener is working on, and a failure would then lose the message.
type dupsOK struct {
	earlyAcks int // of fewer messages than that mode allows
}

func (d *dupsOK) noteAck(messages int64, s State) {
	if messages > 0 && messages < int64(s.DupsOKBatch) {
		d.earlyAcks++
	}
}

// possible reports whether the consumer may be in that mode.
func (d *dupsOK) possible(s State) bool { return s.DupsOKBatch > 1 && d.earlyAcks == 0 }

// explainsSilence reports whether that mode would not have acknowledged yet, although more messages can still come.
func (d *dupsOK) explainsSilence(s State) bool {
	return d.possible(s) && s.Unseen < s.DupsOKBatch && !s.Full
}

// AcksEarly reports whether the consumer has shown that it is not in DUPS_OK_ACKNOWLEDGE mode, and whether it has
// acknowledged anything to go by. One early ack shows nothing of a consumer that has closed, since that mode sends one then.
func (p *Pace) AcksEarly() (early, known bool) { return p.dupsOK.earlyAcks > 1, p.progress > 0 }
