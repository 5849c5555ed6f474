"""What the commands status, explain and graph say."""
