//go:build !linux

package account

import "os/user"

// Current returns the account of the user.
func Current() (Account, error) {
	u, err := user.Current()
	if err != nil {
		return Account{}, err
	}
	return Account{Name: u.Username, Home: u.HomeDir}, nil
}
