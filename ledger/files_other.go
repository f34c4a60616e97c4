//go:build !unix

package ledger

import (
	"io/fs"
	"os"
)

const plainFileOnly = 0

func giveToOwner(*os.File, fs.FileInfo) {}
