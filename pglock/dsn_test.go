package pglock

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSlipsNeverShowOrSendThePassword(t *testing.T) {
	for _, dsn := range []string{
		"postgres://me:correct-horse@db:port/shop", "postgres://me:correct%horse@db/shop", "postgres://me:correct/horse@db/shop",
		"postgres://me:correct@horse@db/shop", "postgres://db:1/correct-horse@db/shop", "me:correct-horse@db/shop",
		"postgres:/me:correct-horse@db/shop?sslmode=disable", "postgres://db/shop?Password=correct-horse",
		"password=correct horse", "password = 'correct-horse", "password=correct horse dbname=shop",
		"user= password=correct-horse", "user= Password=correct-horse", "application_name= password=correct-horse",
		"host=a, host= PASSWORD=correct-horse", "Password=correct-horse", "Host=db;Username=me;Pwd=correct-horse",
		"host=db sslmode=verify-ca sslrootcert= password=correct-horse", "target_session_attrs= password=correct-horse",
		"dbname=postgres://me:correct-horse@db/shop",
	} {
		_, err := parseDSN(dsn)
		assert.Equal(t, errMalformed, err, dsn)
	}
}

func TestBadSettingIsNamed(t *testing.T) {
	for dsn, cause := range map[string]string{
		"port=none password=correct-horse":                                              "invalid port",
		"postgres://me:correct-horse@db/shop?sslmode=always":                            "sslmode is invalid",
		"postgres://me:correct-horse@db/shop?sslmode=verify-ca&sslrootcert=missing.crt": "open missing.crt",
	} {
		_, err := parseDSN(dsn)
		require.ErrorContains(t, err, cause)
		assert.NotContains(t, err.Error(), "horse")
	}
}

func TestUnusualConnectionStringsAreAccepted(t *testing.T) {
	for dsn, password := range map[string]string{
		" postgres://me%40azure:p%40ss%2Fword@a:1,b:2/shop?application_name=a%20b\r\n": "p@ss/word",
		"user=me@azure password='password=a b' options='-c password_encryption=md5'":   "password=a b",
	} {
		config, err := parseDSN(dsn)
		require.NoError(t, err, dsn)
		assert.Equal(t, []string{"me@azure", password}, []string{config.ConnConfig.User, config.ConnConfig.Password})
	}
}
