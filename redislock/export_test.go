package redislock

import (
	"github.com/redis/go-redis/v9"

	"github.com/joblock/joblock/ledger"
)

func NewBackend(client redis.UniversalClient) ledger.Backend { return newBackend(client) }
