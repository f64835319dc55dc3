package broker

// excuseConsumersLocked keeps the time until done is called from counting against the rates of the
// transaction's consumers. They wait for the broker's disk then, which is no fault of theirs.
func (tx *transaction) excuseConsumersLocked(done Reply) Reply {
	var waiting []*Consumer
	for i, a := range tx.acks {
		if a.consumer == nil || i > 0 && a.consumer == tx.acks[i-1].consumer {
			continue
		}
		if watched := a.consumer.noteCommitting(+1); watched {
			waiting = append(waiting, a.consumer)
		}
	}
	if waiting == nil {
		return done
	}
	return func(work *Deferred, err error) {
		for _, c := range waiting {
			work.later(func(*Deferred) { c.noteCommitting(-1) })
		}
		done(work, err)
	}
}

// noteCommitting changes the count of the commits that c waits for, unless no rule watches it.
func (c *Consumer) noteCommitting(change int32) (watched bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pace == nil {
		return false
	}
	c.commits += change
	c.updateCreditLocked()
	return true
}
