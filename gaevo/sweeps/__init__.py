"""Many runs: their folders, running and finishing them, and the table and page that compare them."""
