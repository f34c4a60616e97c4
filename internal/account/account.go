// Package account looks up the user that this process runs as. It goes by the
// password database and never by the environment, so that cron, sudo and a login
// shell agree.
package account

// Account is a user's entry in the password database.
type Account struct {
	Name string
	Home string
}
