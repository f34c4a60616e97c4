// Joblock keeps the runs of a command from overlapping, and keeps a record of
// them. Run joblock --help for its usage.
package main

import "github.com/joblock/joblock/internal/cli"

func main() {
	cli.Program{Name: "joblock", Commands: lockCommands()}.Main()
}
