"""The one way to wait: a store has one watcher, and each waiter names what it waits for."""
