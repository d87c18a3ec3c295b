from gengoal.cli import main

raise SystemExit(main())
