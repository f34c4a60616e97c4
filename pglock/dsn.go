package pglock

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

var errMalformed = errors.New("the connection string is malformed, and is not shown since it may hold a password: " +
	"write postgres://user:password@host:port/database?option=value with special characters percent-encoded, " +
	"or keyword=value pairs in lower case, with 'quotes' around a value that is empty or has spaces")

// holdsPassword matches text with a password in it, as a keyword or in a URL.
var holdsPassword = regexp.MustCompile(`(?i)(pass(word|wd)?|pwd)\s*=|://.*:.*@`)

// parseDSN reads a connection string, and keeps its password out of errors and
// out of every setting but the password. After a slip, such as an empty value in
// "user= password=secret", pgx takes the password for part of another setting,
// which it would send to the server and quote in errors.
func parseDSN(dsn string) (*pgxpool.Config, error) {
	dsn = strings.TrimSpace(dsn)
	config, err := pgxpool.ParseConfig(dsn)
	if err != nil {
		return nil, withoutPassword(err, dsn)
	}

	c := config.ConnConfig
	places := []string{c.Database} // where an unescaped "@" or "/" in a URL leaves the password's end
	for _, server := range servers(c) {
		places = append(places, server.Host)
	}
	if strings.Contains(dsn, "://") && strings.Contains(strings.Join(places, ""), "@") {
		return nil, errMalformed
	}
	settings := append([]string{c.User, c.KerberosSpn, c.KerberosSrvName}, places...)
	for name, value := range c.RuntimeParams {
		if strings.ContainsAny(name, "@: ") {
			return nil, errMalformed
		}
		settings = append(settings, name+"="+value)
	}
	if slices.ContainsFunc(settings, holdsPassword.MatchString) {
		return nil, errMalformed
	}
	return config, nil
}

// withoutPassword returns the cause of a failure to parse dsn, without the copy
// of dsn that pgx puts before it. If the fault is in the syntax, the cause itself
// may quote a piece of the password, and only advice is returned.
func withoutPassword(err error, dsn string) error {
	var parsing *pgconn.ParseConfigError
	if !errors.As(err, &parsing) {
		return errMalformed
	}
	parsing.ConnString = ""
	cause := strings.TrimPrefix(parsing.Error(), "cannot parse ``: ")
	if strings.HasPrefix(cause, "failed to parse as") || holdsPassword.MatchString(cause) ||
		(cause == "invalid port" && strings.Contains(dsn, "@")) {
		return errMalformed
	}
	return errors.New("bad connection settings: " + cause)
}
