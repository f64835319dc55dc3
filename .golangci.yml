version: "2"
linters:
  default: standard
  enable: [copyloopvar, errorlint, intrange, misspell, nolintlint, revive, unconvert, usestdlibvars]
  settings:
    misspell:
      # Classic's own misspellings are on the wire and in users' files.
      ignore-rules: [orignal, inital, timout]
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
