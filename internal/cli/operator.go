package cli

// operatorCommands are the subcommands that manage a running broker.
type operatorCommands struct {
	Status        statusCommand        `cmd:"" group:"Look:" help:"Sum up the broker, and fail if it is not active or has a problem."`
	Queues        queuesCommand        `cmd:"" group:"Look:" help:"List the queues."`
	Topics        topicsCommand        `cmd:"" group:"Look:" help:"List the topics."`
	Consumers     consumersCommand     `cmd:"" group:"Look:" help:"List the consumers, with their rates."`
	Producers     producersCommand     `cmd:"" group:"Look:" help:"List the producers, and whether they are blocked."`
	Connections   connectionsCommand   `cmd:"" group:"Look:" help:"List the connections."`
	Subscriptions subscriptionsCommand `cmd:"" group:"Look:" help:"List the durable subscriptions."`
	Backlog       backlogCommand       `cmd:"" group:"Look:" help:"Print a durable subscription's messages without consuming them."`
	Bridges       bridgesCommand       `cmd:"" group:"Look:" help:"List the bridges to other brokers."`
	Space         spaceCommand         `cmd:"" group:"Look:" help:"List what holds disk space."`
	Explain       explainCommand       `cmd:"" group:"Look:" help:"Say why a queue's messages wait, and what to do."`
	Trace         traceCommand         `cmd:"" group:"Look:" help:"Find messages wherever they are or were, and say what has happened to them."`

	Send       sendCommand       `cmd:"" group:"Messages, on any OpenWire broker:" help:"Send a message."`
	Receive    receiveCommand    `cmd:"" group:"Messages, on any OpenWire broker:" help:"Consume messages and print them."`
	Browse     browseCommand     `cmd:"" group:"Messages, on any OpenWire broker:" help:"Print a queue's messages without consuming them."`
	Advisories advisoriesCommand `cmd:"" group:"Messages, on any OpenWire broker:" help:"Follow what happens in the broker."`

	Create      createCommand      `cmd:"" group:"Change:" help:"Create a queue or a topic, unless it exists."`
	Delete      deleteCommand      `cmd:"" group:"Change:" help:"Delete a queue or a topic, with its messages."`
	Unsubscribe unsubscribeCommand `cmd:"" group:"Change:" help:"Delete a durable subscription, with its messages."`
	Purge       purgeCommand       `cmd:"" group:"Change:" help:"Delete a queue's messages."`
	Move        transferCommand    `cmd:"" group:"Change:" help:"Move a queue's messages to another."`
	Copy        transferCommand    `cmd:"" group:"Change:" help:"Copy a queue's messages to another."`
	Retry       retryCommand       `cmd:"" group:"Change:" help:"Send dead letters back to where they failed."`
	Resend      resendCommand      `cmd:"" group:"Change:" help:"Replace dead letters by edited ones, and send those back to where they failed."`
	Export      exportCommand      `cmd:"" group:"Change:" help:"Write whole messages to a file of JSON Lines, without consuming them."`
	Import      importCommand      `cmd:"" group:"Change:" help:"Add the messages of such a file to their queues, subscriptions and the scheduler."`
	Replay      replayCommand      `cmd:"" group:"Change:" help:"Send messages from a queue's history again."`
	Pause       pauseCommand       `cmd:"" group:"Change:" help:"Stop dispatch from a queue."`
	Resume      pauseCommand       `cmd:"" group:"Change:" help:"Resume dispatch from a queue."`
	Disconnect  disconnectCommand  `cmd:"" group:"Change:" help:"Close a client's connection."`
	Jobs        jobsCommand        `cmd:"" group:"Change:" help:"List, show and delete scheduled messages."`
	XA          xaCommand          `cmd:"" group:"Change:" name:"xa" help:"List and resolve prepared XA branches."`
	Reload      reloadCommand      `cmd:"" group:"Change:" help:"Have a running broker read its settings again, and say what changed."`
	Backup      backupCommand      `cmd:"" group:"Change:" help:"Save the messages of a running broker to a file."`
	Restore     restoreCommand     `cmd:"" group:"Change:" help:"Make a data directory from a backup."`

	Verify     verifyCommand     `cmd:"" group:"Damage:" help:"Check every file and message of a data directory or a backup."`
	AcceptLoss acceptLossCommand `cmd:"" group:"Damage:" help:"Give up what is damaged in a data directory, and say what that costs."`

	Completion completionCommand `cmd:"" help:"Print the completion script for bash, zsh or fish."`
	Complete   completeCommand   `cmd:"" hidden:"" passthrough:""`
}
