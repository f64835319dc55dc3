# Run by `make dist`, which sets VERSION and MAINTAINER. Nothing is published.
version: 2
project_name: amqd

snapshot:
  version_template: '{{ trimprefix .Env.VERSION "v" }}'

before:
  hooks:
    - packaging/prepare.sh bin/packaging

builds:
  - main: ./cmd/amqd
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64, windows_amd64]
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    ldflags: -s -w -X github.com/amqd/amqd/internal/release.version=v{{ .Version }}
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - name_template: "amqd_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    wrap_in_directory: true
    format_overrides:
      - {goos: windows, formats: [zip]}
    builds_info: &owned {owner: root, group: root, mtime: "{{ .CommitDate }}"}
    files:
      - {src: LICENSE, info: *owned}
      - {src: README.md, info: *owned}
      - {src: docs/*, info: *owned}
      - {src: bin/packaging/THIRD-PARTY.txt, strip_parent: true, info: *owned}

nfpms:
  - formats: [deb]
    file_name_template: "{{ .ConventionalFileName }}"
    maintainer: "{{ .Env.MAINTAINER }}"
    description: |-
      message broker that takes the place of ActiveMQ Classic
      amqd speaks OpenWire and STOMP, and reads activemq.xml, so applications keep
      their clients and URLs. It runs alone, in a network of brokers, or as a
      replicated group.
    license: Apache-2.0
    section: net
    priority: optional
    mtime: "{{ .CommitDate }}"
    umask: 0o022
    dependencies: [adduser]
    recommends: [ca-certificates]
    contents:
      - {src: packaging/deb/amqd.yaml, dst: /etc/amqd/amqd.yaml, type: config}
      - {src: packaging/deb/amqd.service, dst: /lib/systemd/system/amqd.service}
      - {src: packaging/deb/copyright, dst: /usr/share/doc/amqd/copyright}
      - {src: bin/packaging/THIRD-PARTY.txt, dst: /usr/share/doc/amqd/THIRD-PARTY.txt}
      - {src: bin/packaging/changelog.gz, dst: /usr/share/doc/amqd/changelog.gz}
      - {src: README.md, dst: /usr/share/doc/amqd/README.md}
      - {src: docs/*, dst: /usr/share/doc/amqd/docs/}
      - {src: bin/packaging/amqd.1.gz, dst: /usr/share/man/man1/amqd.1.gz}
      - {src: bin/packaging/completion.bash, dst: /usr/share/bash-completion/completions/amqd}
      - {src: bin/packaging/completion.fish, dst: /usr/share/fish/vendor_completions.d/amqd.fish}
    scripts:
      postinstall: packaging/deb/postinst
      preremove: packaging/deb/prerm
      postremove: packaging/deb/postrm
    deb:
      lintian_overrides:
        - statically-linked-binary

checksum:
  name_template: SHA256SUMS

changelog: {disable: true}
release: {disable: true}
