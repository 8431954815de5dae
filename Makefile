VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
PKGS ?= ./...

GOBIN_OR_DEFAULT = $(or $(shell go env GOBIN),$(firstword $(subst :, ,$(shell go env GOPATH)))/bin)
BINDIR = $(if $(PREFIX),$(PREFIX)/bin,$(GOBIN_OR_DEFAULT))
ARCHIVE = tracefold-$(VERSION)-$(shell go env GOOS)-$(shell go env GOARCH)

.PHONY: build run install dist test test-quick sim lint cross chaos bench record clean

build:
	go build $(BUILD_FLAGS) -ldflags '-X main.version=$(VERSION)' -o bin/tracefold ./cmd/tracefold

run: build
	exec bin/tracefold up $(ARGS)

install: build
	mkdir -p "$(DESTDIR)$(BINDIR)"
	install -m 755 bin/tracefold "$(DESTDIR)$(BINDIR)/tracefold"
	@echo "Installed $(DESTDIR)$(BINDIR)/tracefold"
	@case ":$$PATH:" in *":$(BINDIR):"*) ;; *) echo "Add $(BINDIR) to your PATH to run it by name." ;; esac

# The archive's binary depends on no C library and names no path of the machine that built it.
dist: export CGO_ENABLED = 0
dist: BUILD_FLAGS = -trimpath
dist: build
	rm -rf "dist/$(ARCHIVE)"
	mkdir -p "dist/$(ARCHIVE)/bin" "dist/$(ARCHIVE)/lib/tracefold"
	cp bin/tracefold "dist/$(ARCHIVE)/bin/"
	engine=$$(bin/tracefold engine) && install -m 755 "$$engine" "dist/$(ARCHIVE)/lib/tracefold/"
	cp -R README.md LICENSE $(wildcard NOTICE CHANGELOG.md) docs "dist/$(ARCHIVE)/"
	tar -C dist -czf "dist/$(ARCHIVE).tar.gz" "$(ARCHIVE)"
	rm -rf "dist/$(ARCHIVE)"
	@echo "Wrote dist/$(ARCHIVE).tar.gz"

# Two packages at a time, because most start servers of their own. The longest and those that mostly wait go first, so
# that no core idles. The chaos rounds come late, because beside the end-to-end tests they last and cost several times as
# much. Vet is part of lint. A GOGC that is meant for the compiler must not reach the tests.
FIRST = ./tests/e2e ./internal/jobs/purge ./testenv
test:
	.ci/packages
	TMPDIR="$$(.ci/scratch)" go test -p 2 -timeout 30m -vet=off -exec 'env -u GOGC' $(ARGS) \
		$(if $(filter ./...,$(PKGS)),$(FIRST)) $(PKGS)

# All tests that start no server, with the race detector and checks for leaked goroutines.
test-quick:
	go test -short -race -tags quick $(ARGS) $(PKGS)

# Each run tries other schedules, unless SEED names the first. With SCHEDULES=1 it prints every step.
SEED ?= $(shell date +%s)000
SCHEDULES ?= 20000
sim:
	go test -v -count 1 -timeout 0 -run TestSchedules ./tests/sim -seed $(SEED) -schedules $(SCHEDULES) $(ARGS)

lint:
	.ci/lint $(PKGS)

cross:
	.ci/cross

chaos:
	go run ./tests/chaos $(ARGS)

bench:
	go run ./tests/bench $(ARGS)

record:
	go run ./tests/frameworks/record $(ARGS)

clean:
	rm -rf bin dist
