// Package strict is a user's package that is hard on a second process.
package strict

import "fmt"

func init() { fmt.Print("noise without a line ending") }
