package view

import (
	"context"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/internal/manage"
)

// Import takes a part of what another broker held. It may be large, so read is
// called only for a caller who has the right.
func (t *Term) Import(ctx context.Context, read func(*manage.Import) error) (out manage.Imported, err error) {
	fields := logrus.Fields{}
	err = t.node.Privileged(ctx, "import", fields, func() error {
		var in manage.Import
		if err := read(&in); err != nil {
			return err
		}
		if fields["source"] = in.Source; in.Destination != "" {
			fields["destination"] = in.Destination
		} else if s := in.Subscription; s != nil {
			fields["client"], fields["subscription"] = s.ClientID, s.Name
		}
		out, err = t.op.Import(ctx, in)
		fields["messages"] = out.Taken
		return err
	})
	return out, err
}
