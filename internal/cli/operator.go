package cli

// operatorCommands are the subcommands that manage a running broker.
type operatorCommands struct{}
