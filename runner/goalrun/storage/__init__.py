"""Files by content: checksums, snapshots, the vault and the working tree."""
