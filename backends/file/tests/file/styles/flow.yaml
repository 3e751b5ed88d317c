# keep-1
{
  "users": {
    "John": {"fullname": "John Doe", "keys": ["a", "b", "c"]},
    "ann": {
      "uid": 1, # first
      "tags": [
        "x",
        "y",
      ],
      "gid":2
    },
    "bob": {}, "cy": { uid: 3 , gid: 4 }, di: 4,
    "ed": {"uid": 5},
    "flo": {"uid": 6}
    , "gus": [ ]
  },
  # keep-2
  "groups": {}
}
