SHIPPED = . pglock redislock
MODULES = $(SHIPPED) examples/replicas internal/testing/lab
LINT_VERSION = v2.13.2
LINT = $(CURDIR)/.cache/golangci-lint-$(LINT_VERSION)/golangci-lint
# Solaris has no flock.
TARGETS = darwin/arm64 freebsd/amd64 netbsd/amd64 openbsd/amd64 dragonfly/amd64 illumos/amd64 \
	solaris/amd64 windows/amd64 linux/386 linux/arm64
SEED = 1
SEEDS = 10000
ACQUISITIONS = 1000000

.PHONY: test test-long simulation soak bench test-architectures test-platforms test-postgres test-windows lint cross tidy

# Most tests of the two servers sleep through leases, so many can share a core.
test:
	go test ./...
	go test -p 2 -parallel 8 ./pglock/... ./redislock/...

# The second line runs the code of macOS and the BSDs, and the third that of a build
# without cgo, which handles signals in its own way. The next two run one package at
# a time, so that the race detector does not cost a test its lease.
test-long:
	go test -race ./...
	go test -race -tags joblock_portable . ./internal/filelock ./job ./locktest ./dotlock
	CGO_ENABLED=0 go test ./job ./cmd/joblock
	go -C pglock test -race -p 1 -parallel 4 ./...
	go -C redislock test -race -p 1 -parallel 8 ./...
	go -C examples/replicas test -race ./...
	go -C internal/testing/lab test -race ./...

simulation:
	go test -count=1 -timeout 2h ./ledger -run Simulation -seeds $(SEEDS)

soak:
	go -C internal/testing/lab test -v -count=1 -timeout 8h ./soak -acquisitions $(ACQUISITIONS) -seed $(SEED)

bench:
	@scripts/need procmail postgresql pgbouncer redis-server util-linux
	@go -C internal/testing/lab run ./bench $(ARGS)

test-architectures:
	scripts/test-architectures

test-platforms:
	scripts/test-platforms

test-postgres:
	scripts/test-postgres

test-windows:
	scripts/test-windows

lint: $(LINT)
	for m in $(MODULES); do (cd $$m && go build ./... && go vet ./... && $(LINT) run) || exit; done
	$(LINT) run --build-tags platforms,joblock_portable
	GOOS=windows $(LINT) run

$(LINT):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)

cross:
	for t in $(TARGETS); do for m in $(SHIPPED); do \
		echo "$$t $$m"; GOOS=$${t%/*} GOARCH=$${t#*/} sh -c "go -C $$m build ./... && go -C $$m vet ./..." || exit; \
	done; done

# The last line shows that each module builds with the root version that it requires.
tidy:
	for m in $(MODULES); do scripts/from-clone go -C $$m mod tidy -diff || exit; done
	for m in pglock redislock; do scripts/from-clone go -C $$m build ./... || exit; done
