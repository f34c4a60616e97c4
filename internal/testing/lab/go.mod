module github.com/joblock/joblock/internal/testing/lab

go 1.26.0

require (
	github.com/gofrs/flock v0.13.2
	github.com/jackc/pgx/v5 v5.13.0
	github.com/redis/go-redis/v9 v9.23.0
	github.com/rogpeppe/go-internal v1.16.0
	github.com/joblock/joblock v0.0.0
	github.com/stretchr/testify v1.12.1
	golang.org/x/sys v0.51.0
	pgregory.net/rapid v1.3.0
)

require (
	github.com/cespare/xxhash/v2 v2.3.0 // indirect
	github.com/jackc/pgpassfile v1.0.0 // indirect
	github.com/jackc/pgservicefile v0.0.0-20240606120523-5a60cdf6a761 // indirect
	github.com/jackc/puddle/v2 v2.2.3 // indirect
	github.com/munnerz/goautoneg v0.0.0-20191010083416-a7dc8b61c822 // indirect
	github.com/netresearch/go-cron v0.15.1 // indirect
	github.com/pandatix/go-abnf v0.5.5 // indirect
	github.com/prometheus/client_model v0.6.3 // indirect
	go.uber.org/atomic v1.12.0 // indirect
	golang.org/x/sync v0.25.0 // indirect
	golang.org/x/text v0.45.0 // indirect
	google.golang.org/protobuf v1.36.12 // indirect
)

require (
	github.com/go-redsync/redsync/v4 v4.18.1
	github.com/prometheus/common v0.75.0
	github.com/joblock/joblock/pglock v0.0.0
	github.com/joblock/joblock/redislock v0.0.0
	go.yaml.in/yaml/v3 v3.0.5 // indirect
)

replace github.com/joblock/joblock => ../../..

replace github.com/joblock/joblock/pglock => ../../../pglock

replace github.com/joblock/joblock/redislock => ../../../redislock
