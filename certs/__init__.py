"""Pure X.509: issue, inspect, decide when to rotate. Keys pass through and are never kept."""
