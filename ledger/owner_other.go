//go:build !unix

package ledger

import (
	"io/fs"
	"os"
)

func giveToOwner(*os.File, fs.FileInfo) {}
