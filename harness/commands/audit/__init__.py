"""The command `audit`: is a loader right?"""
