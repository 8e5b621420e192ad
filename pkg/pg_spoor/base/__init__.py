"""What every part of the driver uses: errors, progress, queries and wording."""
