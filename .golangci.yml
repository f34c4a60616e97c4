version: "2"
linters:
  enable:
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    errorlint:
      comparison: false # system calls return bare errno values
    misspell:
      ignore-rules: [cancelled, cancelling]
  exclusions:
    presets: [std-error-handling]
    rules:
      - linters: [errcheck]
        source: '^\s*defer '
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/joblock/joblock]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
