module github.com/joblock/joblock/redislock

go 1.25.0

require (
	github.com/redis/go-redis/v9 v9.22.0
	github.com/joblock/joblock v0.0.0-20270102113729-224a51851580
	github.com/spf13/pflag v1.1.0
	github.com/stretchr/testify v1.12.1
	golang.org/x/sync v0.22.0
)
