version: "2"
linters:
  default: none
  enable:
    - errcheck
    - forbidigo
    - gocritic
    - govet
    - ineffassign
    - misspell
    - modernize
    - nolintlint
    - revive
    - staticcheck
    - unconvert
    - unused
    - usetesting
  settings:
    forbidigo:
      forbid:
        - pattern: ^(time\.(Now|Since)|os\.Exit|log\..*|fmt\.Print.*)$
          msg: the library has no clock, log or exit of its own
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    rules:
      - path: (^|/)(examples|conformance)/|_test\.go$
        linters: [forbidigo]
formatters:
  enable:
    - gofmt
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
