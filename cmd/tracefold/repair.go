package main

type repairCommands struct {
	Raw        rawCommand        `cmd:"" help:"Print the original events behind a row."`
	Replay     replayCommand     `cmd:"" help:"Process a project's raw events again, beside live traffic."`
	Recover    recoverCommand    `cmd:"" help:"Bring back from the bucket what Kafka or ClickHouse has lost."`
	Reprice    repriceCommand    `cmd:"" help:"Work out the costs of a model's stored calls again, at today's prices."`
	DLQ        dlqCommand        `cmd:"" name:"dlq" help:"See, replay and discard dead letters."`
	Tenants    tenantsCommand    `cmd:"" help:"See what projects send; pin, pause or limit one."`
	Partitions partitionsCommand `cmd:"" help:"Show or grow the number of partitions."`
}

// periodFlags have the fields of a replay.Period.
type periodFlags struct {
	From string `required:"" placeholder:"TIME" help:"Start: a time with its zone, a date (UTC), or a duration before now such as 2h or 3d."`
	To   string `required:"" placeholder:"TIME" help:"End, which is not included. It may also be \"now\"."`
}
