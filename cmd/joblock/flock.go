package main

import "github.com/joblock/joblock/internal/cli"

// lockCommands returns the commands that work on lock files and keep no record.
func lockCommands() []cli.Command { return nil }
