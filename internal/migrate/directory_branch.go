package migrate

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/amqd/amqd/internal/admin/importer"
	"github.com/amqd/amqd/internal/kahadb"
	"github.com/amqd/amqd/openwire"
)

// maxBranchBytes is what fits in one import, in base 64. A branch cannot be split.
const maxBranchBytes = 180 << 20

// copyBranches counts branches, and not their messages.
func (r *directoryRun) copyBranches(ctx context.Context) error {
	if len(r.from.Branches) == 0 {
		return nil
	}
	line := &Line{Name: "prepared XA branches", InSource: new(int64(len(r.from.Branches)))}
	r.report.branches, r.report.Lines = line, append(r.report.Lines, line)
	r.report.Notes = append(r.report.Notes, "Classic does not store who prepared an XA branch, so if amqd has permissions, "+
		"give your transaction manager's user admin on the queue > before it recovers, or it will not see these branches")
	var refused []string
	for _, b := range r.from.Branches {
		// What it has acknowledged takes its place in amqd now, and returns there if it is rolled back.
		for _, piece := range b.Ahead {
			if err := r.copyPiece(ctx, piece, false); err != nil {
				return err
			}
		}
		messages := &Line{Name: "branch " + b.XID.String()}
		if err := r.attempt(ctx, messages, func() error { return r.copyBranch(ctx, b, messages) }); err != nil {
			return err
		}
		switch {
		case messages.Problem != "":
			refused = append(refused, messages.Name+": "+messages.Problem)
		case messages.Moved > 0:
			line.Moved++
		case messages.Repeated > 0:
			line.Repeated++
		}
	}
	line.Problem = strings.Join(firstFew(refused), "; ")
	return nil
}

func (r *directoryRun) copyBranch(ctx context.Context, b *kahadb.Branch, line *Line) error {
	branch := &importer.ImportedBranch{FormatID: b.XID.FormatID, GlobalID: []byte(b.XID.GlobalID), BranchQualifier: []byte(b.XID.BranchQualifier)}
	var bytes int
	var readErr error
	var last kahadb.Operation
	var parts *[]importer.ImportedPart
	for op := range readable(r, line, b.Operations(), &readErr) {
		m, place := op.Message, r.placeOf(op).emptyImport()
		if r.covered.Message(m, place.Destination, place.Subscription) {
			line.Repeated++
			continue
		}
		encoded, err := openwire.AppendMessage(nil, m)
		if err != nil {
			return fmt.Errorf("message %s: %w", m.MessageID, err)
		}
		bytes += len(encoded)
		if bytes > maxBranchBytes {
			return fmt.Errorf("its messages have more than %d MiB; start Classic, and finish it there", maxBranchBytes>>20)
		}
		op.Message = nil
		if op != last {
			last, parts = op, &branch.Sends
			if op.IsAck {
				parts = &branch.Acks
			}
			*parts = append(*parts, importer.ImportedPart{Destination: place.Destination, Subscription: place.Subscription})
		}
		part := &(*parts)[len(*parts)-1]
		part.Messages = append(part.Messages, encoded)
	}
	if readErr != nil || parts == nil {
		return readErr
	}
	return r.send(ctx, importer.Import{Branch: branch}, line)
}

func (r *directoryRun) placeOf(op kahadb.Operation) backlog {
	if op.Subscription == "" {
		return backlog{destination: op.Destination}
	}
	i := slices.IndexFunc(r.from.Backlogs, func(b *kahadb.Backlog) bool { return b.ClientID == op.ClientID && b.Subscription == op.Subscription })
	return backlogOf(r.from.Backlogs[i]) // the directory lists every subscription that it names
}
