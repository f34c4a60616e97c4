// Joblock keeps the runs of a command from overlapping, and keeps a record of
// them. Run joblock --help for its usage.
package main

import (
	_ "time/tzdata" // for CRON_TZ in an image without zone files

	"github.com/joblock/joblock/internal/ledgercmd"
)

const notes = `Named jobs are kept in the directory --dir or $JOBLOCK_DIR. Without either, that
is /var/lib/joblock for root, and ~/.local/state/joblock for other users.`

func main() {
	program := ledgercmd.Tool{Name: "joblock", Notes: notes, Options: existingLedger, RunOptions: newOrExistingLedger}.Program()
	program.Commands = append(lockCommands(), program.Commands...)
	program.Main()
}
