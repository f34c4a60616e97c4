package redislock

import "strings"

// The keys are a stored format. The braces are a hash tag, which keeps a job's keys
// on one node of a cluster; "job:" keeps the tag from being empty, whatever the name.
const (
	keyStart  = "joblock:{job:"
	jobEnd    = "}:job"
	eraPrefix = "joblock:era:"
)

// jobKey is the hash with the job's record. It also names the channel that wakes
// the job's waiters.
func jobKey(name string) string   { return keyStart + name + jobEnd }
func runsKey(name string) string  { return keyStart + name + "}:runs" }
func stepsKey(name string) string { return keyStart + name + "}:steps" }

// allKeys are the job's keys in the order that the scripts expect.
func allKeys(name string) []string {
	return []string{jobKey(name), runsKey(name), stepsKey(name), keyStart + name + "}:hosts", keyStart + name + "}:refusals"}
}

// jobName is the inverse of jobKey.
func jobName(key string) string { return strings.TrimSuffix(strings.TrimPrefix(key, keyStart), jobEnd) }
