"""What a study stores, and how that is resumed, grown, merged and migrated."""
