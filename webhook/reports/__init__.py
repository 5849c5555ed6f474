"""What the commands status, explain, timeline, graph and suggest say."""
