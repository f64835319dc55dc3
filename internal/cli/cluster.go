package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"

	"github.com/amqd/amqd/internal/replica"
	"github.com/amqd/amqd/internal/store"
)

// clusterCommands are the subcommands that manage a replicated broker.
type clusterCommands struct {
	Cluster struct {
		Status   clusterStatusCommand   `cmd:"" default:"withargs" help:"List the nodes, with their roles and lag."`
		Add      clusterAddCommand      `cmd:"" help:"Take a running node with an empty data directory into the group."`
		Remove   clusterRemoveCommand   `cmd:"" help:"Take a node out of the group."`
		Transfer clusterTransferCommand `cmd:"" help:"Hand leadership to another node."`
		Detach   clusterDetachCommand   `cmd:"" help:"Turn a stopped node's data directory into a single broker's."`
		Label    clusterLabelCommand    `cmd:"" help:"Keep the label amqd-leader on the Kubernetes pod whose node leads."`
	} `cmd:"" group:"Replication, through any node:" help:"Manage a group of nodes that replicate one broker."`
}

type clusterStatusCommand struct {
	JSON bool `name:"json" help:"Print JSON."`
	httpFlags
}

func (c *clusterStatusCommand) Run(ctx context.Context, term *terminal) error {
	var status replica.Status
	if err := c.call(ctx, http.MethodGet, "/cluster", nil, &status); err != nil {
		return err
	}
	if c.JSON {
		return printJSON(term.out, status)
	}
	err := printTable(term.out, "NODE,ADDRESS,ROLE,VOTE,LAG,PROBLEM", status.Members, func(m replica.Member) []any {
		vote, lag := "no", any(m.Lag)
		if m.Voter {
			vote = "yes"
		}
		if m.Role == replica.Unreachable {
			lag = "?"
		}
		return []any{m.ID, m.Address, m.Role, vote, lag, m.Problem}
	})
	switch {
	case err != nil || status.Leader != "":
		return err
	case status.Role == replica.Joining:
		return fmt.Errorf("node %q is in no group yet; its log says what it waits for", status.ID)
	default:
		return fmt.Errorf("node %q knows of no leader", status.ID)
	}
}

type clusterAddCommand struct {
	ID      string `arg:"" help:"The new node's replication.id."`
	Address string `arg:"" help:"Its HOST:PORT in replication.peers."`
	httpFlags
}

func (c *clusterAddCommand) Run(ctx context.Context, term *terminal) error {
	if err := c.call(ctx, http.MethodPut, "/cluster/members/"+pathSegment(c.ID), map[string]string{"address": c.Address}, nil); err != nil {
		return err
	}
	_, err := fmt.Fprintf(term.out,
		"Node %s is in the group, and gets its vote once it has caught up. Add it to replication.peers on the others.\n", c.ID)
	return err
}

type clusterRemoveCommand struct {
	ID string `arg:"" help:"The node's replication.id."`
	yesFlag
	httpFlags
}

func (c *clusterRemoveCommand) Run(ctx context.Context, term *terminal) error {
	if err := c.confirm(ctx, term, fmt.Sprintf("Remove node %s from the group?", c.ID)); err != nil {
		return err
	}
	var status replica.Status
	if err := c.call(ctx, http.MethodDelete, "/cluster/members/"+pathSegment(c.ID), nil, &status); err != nil {
		return err
	}
	// The node that answers may have yet to hear of the change.
	if voters := slices.DeleteFunc(status.Members, func(m replica.Member) bool { return !m.Voter || m.ID == c.ID }); len(voters) < 3 {
		fmt.Fprintf(term.err, "Warning: with %d voters left, the loss of any one stops the group. Add a node.\n", len(voters))
	}
	_, err := fmt.Fprintf(term.out, "Node %s has left the group.\n", c.ID)
	return err
}

type clusterTransferCommand struct {
	ID string `arg:"" optional:"" help:"The node to lead (default: any other that can)."`
	httpFlags
}

func (c *clusterTransferCommand) Run(ctx context.Context, term *terminal) error {
	var status replica.Status
	if err := c.call(ctx, http.MethodPost, "/cluster/transfer", map[string]string{"to": c.ID}, &status); err != nil {
		return err
	}
	_, err := fmt.Fprintf(term.out, "Node %s leads the group.\n", printable(status.Leader))
	return err
}

type clusterDetachCommand struct {
	Data string `env:"AMQD_DATA" default:"./data" placeholder:"DIR" help:"The node's data directory (default ./data)."`
	yesFlag
}

func (c *clusterDetachCommand) Run(ctx context.Context, term *terminal) error {
	if _, err := os.Stat(c.Data); err != nil {
		return err
	}
	dir := store.Options{Dir: c.Data}
	locking, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	lock, err := store.Lock(locking, dir, func() { giveUp(errors.New("its node is running; stop it first")) })
	if err != nil {
		return err
	}
	defer lock.Close()
	lost, err := replica.Detach(dir, func(lacks []string) error {
		for _, what := range lacks {
			fmt.Fprintf(term.err, "Warning: this node lacks %s. Another node may have more.\n", printable(what))
		}
		return c.confirm(ctx, term, "The node leaves its group for good, and lacks whatever the group confirmed without it. Detach it?")
	})
	if err != nil {
		return err
	}
	if lost != "" {
		fmt.Fprintf(term.err, "Warning: this node has lost %s.\n", lost)
	}
	_, err = fmt.Fprintf(term.out, "%s is now a single broker's. It can serve alone, or be the first node of a new group.\n",
		c.Data)
	return err
}
