package main

type repairCommands struct{}
