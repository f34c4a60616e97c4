// Package peers has the tests that need other projects' libraries, which users of
// joblock should not have to download.
package peers
