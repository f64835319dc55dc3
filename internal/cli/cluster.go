package cli

// clusterCommands are the subcommands that manage a replicated broker.
type clusterCommands struct{}
